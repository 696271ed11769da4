firn_library(star
    SOURCES column.c digits.c labels.c read.c scan.c star.c table.c table_edit.c write.c
    USES firn_base)
