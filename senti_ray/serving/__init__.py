"""A model behind Ray Serve: routes, access, limits, bulk jobs and the page."""
