"""What a process needs from its machine: devices, other hosts, files, caches, the allocator and progress bars."""
