from ptxfix._cli import main

main()
