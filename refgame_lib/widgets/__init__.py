"""Live views of games, for JupyterLab. They load models; `analysis` never does."""
