"""One public function a command. Users reach them as ``tfrsdet.train`` and so on."""
