"""From a user's files to checked photos, masks and labels; and the simulator, which draws them."""

import pandas as pd

# If pyarrow is installed, pandas keeps text in it. Then a file name in an old encoding is refused, regular expressions
# follow other rules, and `value_counts` is read-only. Our tables must behave the same with and without it.
pd.options.mode.string_storage = "python"
