"""Internal. Formulas on arrays. NaN stands for "undefined"; callers turn it into a null and a reason."""
