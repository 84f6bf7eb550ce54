"""Pull requests on GitHub, GitLab and Gitea. `connect` picks the client, and `bot` decides what to do with it."""
