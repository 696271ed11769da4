firn_library(tools_common USES firn_io)
