"""A cohort's measurements against one of its columns, with the patient as the unit. Intervals here are of 95%."""
