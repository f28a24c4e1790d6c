"""The small, mergeable summary that least squares needs: cross-products of [1, X, y]."""
