"""What `syncs --model` runs: any model in a real engine, on one request of each kind that it takes."""
