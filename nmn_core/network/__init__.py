"""The module interface, its inputs, the executor and the layers of bodies."""
