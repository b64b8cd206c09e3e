"""Variance shares, Shapley shares and ablation."""
