"""The ready-made operations of `fe.ops`, on DeviceArrays."""
