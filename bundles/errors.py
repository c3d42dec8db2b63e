class BundleError(ValueError):
    """Raised when a model or a loss function is missing, has the wrong name, or returns the wrong shape."""
