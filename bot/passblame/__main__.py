from passblame.cli import main

main()
