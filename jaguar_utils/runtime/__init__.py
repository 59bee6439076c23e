"""The cache, parallel work, devices, downloads and errors. Nothing here knows of animals."""
