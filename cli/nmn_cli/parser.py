from nmn_cli.output import group

app = group()
