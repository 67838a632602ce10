"""What `krkgpu.__all__` offers. Users' pickles name the classes here, so they must not move."""
