"""All that only a derivative of a fit reaches."""
