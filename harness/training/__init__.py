"""The training loop, the run specification and the plug-in interface of methods."""
