"""The accuracy figures of the docs. Each module has `PARTS`: functions of the data folder and a folder for runs."""
