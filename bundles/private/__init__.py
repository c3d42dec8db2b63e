"""All of Moyo's use of torch's private parts. Importing a file here fails if this torch lacks what it needs.

The eager paths are reached through `bundles.fast_paths`, which then takes the public calls. `recording` and `inductor`
are imported under --compile alone, which then runs eagerly.
"""
