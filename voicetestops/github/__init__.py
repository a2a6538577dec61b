"""The GitHub Action.

`launcher`, `runtime` and `job` run on the runner's own Python (3.10 or later), so they use only the standard
library. They start the `baseline`, `run` and `publish` steps with `python -m voicetestops.github STEP`, in
a container or in a virtual environment.
"""
