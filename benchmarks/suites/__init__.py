"""One module for each suite. Its `jobs(options)` names the cases without building their inputs."""
