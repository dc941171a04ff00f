"""From attention to trees: span scores, CKY, ensembles, selection and presets."""
