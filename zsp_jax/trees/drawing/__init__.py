"""Pictures of trees: terminal, SVG, LaTeX and the HTML report."""
