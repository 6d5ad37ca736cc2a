"""A pytest plugin that keeps a suite from asking a model hub for anything."""

import os

os.environ["HF_HUB_OFFLINE"] = "1"
