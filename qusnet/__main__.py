from qusnet.cli.main import command

command()
