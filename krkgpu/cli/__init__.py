"""Arguments in, exit status out. Commands import what they need, so that --help is quick."""
