"""Model families, and their weights and tokenizers in and out."""
