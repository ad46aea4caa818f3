"""Each operation as a case: its simtops call, its expected answer, and its peers' best forms."""
