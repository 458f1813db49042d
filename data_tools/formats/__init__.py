"""One module a format. A label format has ``recognise(folder)`` and ``read(folder)``; ``sources`` lists them."""
