"""Workers that run ahead of the loop: IMPALA's actors and the parameter server."""
