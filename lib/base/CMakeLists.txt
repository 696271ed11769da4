firn_library(base
    SOURCES alloc.c clock.c error.c file.c log.c number.c offenders.c options.c options_help.c
            progress.c text.c writer.c
    USES ZLIB::ZLIB)
