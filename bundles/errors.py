class BundleError(ValueError):
    """A model or criterion is missing, misnamed, or gives the wrong shape."""
