"""Measuring a model's word error rate (WER) and character error rate (CER) on a dataset."""
