"""The plugins that the tool names to pytest and to vLLM."""
