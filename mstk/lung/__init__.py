"""Chest CT: nodules as features, their FROC curve, and a patient's risk."""
