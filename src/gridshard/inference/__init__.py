"""`gridshard.load_preprocessor`: new files, prepared by the code that prepared training's."""
