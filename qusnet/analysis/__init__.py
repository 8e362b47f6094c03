"""What users do with a Scan: corrected maps, prediction, region fits, cohort features and cross-validation."""
