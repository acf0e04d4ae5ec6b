"""Jobs that run, describe, import or export a trained model."""
