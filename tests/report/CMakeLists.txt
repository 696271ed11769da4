firn_test(chart SOURCES test_chart.c USES firn_report)
firn_test(pictures SOURCES test_pictures.c USES firn_report PNG::PNG)
