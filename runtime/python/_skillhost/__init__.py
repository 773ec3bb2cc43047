"""What makes CPython in WebAssembly behave as the `python3` that scripts are written for."""
