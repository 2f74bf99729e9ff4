"""Market files as people have them, into the store.

sources → tables → layouts → rows → scratch → cleaning → store
"""
