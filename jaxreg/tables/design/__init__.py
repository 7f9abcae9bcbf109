"""From the columns of a table to the matrix that is fitted, and the same for new rows."""
