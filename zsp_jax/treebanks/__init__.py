"""Readers of gold trees, predicted trees and tagged sentences. No JAX."""
