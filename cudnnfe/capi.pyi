# Generated from capi.pyx by `make stubs`. Do not edit.
"""What another Cython extension may `cimport`."""
