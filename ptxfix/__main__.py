from ptxfix._cli import run

run()
