raise ImportError("scikit-learn is hidden from the service's tests; see their conftest.py")
