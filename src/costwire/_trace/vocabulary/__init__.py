"""Every pattern for the names that TensorFlow, JAX, XLA, Keras and Grain give to things.

These names change from release to release. The rest of the package asks here what they mean.
"""
