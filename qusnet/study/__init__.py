"""The numbers of regions: the fits of laws, and their comparison over a cohort."""
