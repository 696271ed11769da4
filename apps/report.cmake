firn_program(firn_report SOURCES firn_report.c USES firn_program firn_report firn_team_alone)
