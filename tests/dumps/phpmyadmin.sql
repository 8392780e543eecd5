-- phpMyAdmin SQL Dump
-- version 5.2.1deb1+deb12u1
-- https://www.phpmyadmin.net/
--
-- Generation Time: Dec 31, 2026 at 04:26 AM
-- Server version: 8.4.2
-- PHP Version: 8.2.37

SET SQL_MODE = "NO_AUTO_VALUE_ON_ZERO";
START TRANSACTION;
SET time_zone = "+00:00";


/*!40101 SET @OLD_CHARACTER_SET_CLIENT=@@CHARACTER_SET_CLIENT */;
/*!40101 SET @OLD_CHARACTER_SET_RESULTS=@@CHARACTER_SET_RESULTS */;
/*!40101 SET @OLD_COLLATION_CONNECTION=@@COLLATION_CONNECTION */;
/*!40101 SET NAMES utf8mb4 */;

--
-- Database: `zoo`
--

DELIMITER $$
--
-- Procedures
--
CREATE DEFINER=`backup`@`%` PROCEDURE `count_visits` ()   BEGIN
  DECLARE n INT;
  SELECT COUNT(*) INTO n FROM visit;
  SELECT n, 'café';
END$$

--
-- Functions
--
CREATE DEFINER=`backup`@`%` FUNCTION `twice` (`n` INT) RETURNS INT DETERMINISTIC RETURN 2 * n$$

DELIMITER ;

-- --------------------------------------------------------

--
-- Table structure for table `animal`
--

CREATE TABLE `animal` (
  `id` int NOT NULL,
  `keeper` int DEFAULT NULL,
  `name` varchar(60) COLLATE utf8mb4_unicode_ci DEFAULT NULL,
  `photo` blob,
  `tags` json DEFAULT NULL,
  `is_tame` bit(1) DEFAULT NULL,
  `weight` decimal(8,2) DEFAULT NULL,
  `grams` decimal(12,0) GENERATED ALWAYS AS ((`weight` * 1000)) STORED,
  `size` enum('small','large') COLLATE utf8mb4_unicode_ci DEFAULT NULL,
  `fed` timestamp NULL DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;

--
-- Dumping data for table `animal`
--

INSERT INTO `animal` (`id`, `keeper`, `name`, `photo`, `tags`, `is_tame`, `weight`, `size`, `fed`) VALUES
(1, 1, 'it\'s \"a\";\n	tab \\N', 0x00ff0d0a275c3b22, '{\"é\": [1, 2]}', b'1', 1.25, 'small', '2024-03-31 01:30:00'),
(2, 0, 'NULL', '', NULL, b'0', NULL, NULL, NULL),
(3, NULL, '', NULL, '[]', NULL, 0.00, 'large', NULL);

--
-- Triggers `animal`
--
DELIMITER $$
CREATE TRIGGER `arrives` AFTER INSERT ON `animal` FOR EACH ROW BEGIN
  INSERT INTO diary VALUES (NEW.id);
  SET @last = 'é';
END
$$
DELIMITER ;

-- --------------------------------------------------------

--
-- Table structure for table `diary`
--

CREATE TABLE `diary` (
  `animal` int DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;

-- --------------------------------------------------------

--
-- Stand-in structure for view `heavy`
-- (See below for the actual view)
--
CREATE TABLE `heavy` (
`doubled` int
,`id` int
);

-- --------------------------------------------------------

--
-- Table structure for table `keeper`
--

CREATE TABLE `keeper` (
  `id` int NOT NULL,
  `name` varchar(40) COLLATE utf8mb4_unicode_ci DEFAULT NULL,
  `town` varchar(40) CHARACTER SET latin1 COLLATE latin1_swedish_ci DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;

--
-- Dumping data for table `keeper`
--

INSERT INTO `keeper` (`id`, `name`, `town`) VALUES
(0, 'nobody', NULL),
(1, 'Zoë 🦓', 'Köln');

-- --------------------------------------------------------

--
-- Table structure for table `odd name`
--

CREATE TABLE `odd name` (
  `note` text COLLATE utf8mb4_unicode_ci
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;

--
-- Dumping data for table `odd name`
--

INSERT INTO `odd name` (`note`) VALUES
('ends in CR\r'),
('-- no comment');

-- --------------------------------------------------------

--
-- Table structure for table `visit`
--

CREATE TABLE `visit` (
  `id` int NOT NULL,
  `guests` int DEFAULT NULL
) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_unicode_ci;

--
-- Dumping data for table `visit`
--

INSERT INTO `visit` (`id`, `guests`) VALUES
(1, 1),
(2, 1),
(3, 1),
(4, 1),
(5, 1),
(6, 1),
(7, 1),
(8, 1),
(9, 1),
(10, 2),
(11, 2),
(12, 2),
(13, 2),
(14, 2),
(15, 2),
(16, 2),
(17, 2),
(18, 2),
(19, 3),
(20, 3),
(21, 3),
(22, 3),
(23, 3),
(24, 3),
(25, 3),
(26, 3),
(27, 3);

-- --------------------------------------------------------

--
-- Stand-in structure for view `weights`
-- (See below for the actual view)
--
CREATE TABLE `weights` (
`doubled` int
,`id` int
,`weight` decimal(8,2)
);

-- --------------------------------------------------------

--
-- Structure for view `heavy`
--
DROP TABLE IF EXISTS `heavy`;

CREATE ALGORITHM=UNDEFINED DEFINER=`backup`@`%` SQL SECURITY DEFINER VIEW `heavy`  AS SELECT `weights`.`id` AS `id`, `weights`.`doubled` AS `doubled` FROM `weights` WHERE (`weights`.`weight` > 1) ;

-- --------------------------------------------------------

--
-- Structure for view `weights`
--
DROP TABLE IF EXISTS `weights`;

CREATE ALGORITHM=UNDEFINED DEFINER=`backup`@`%` SQL SECURITY DEFINER VIEW `weights`  AS SELECT `animal`.`id` AS `id`, `twice`(`animal`.`id`) AS `doubled`, `animal`.`weight` AS `weight` FROM `animal` ;

--
-- Indexes for dumped tables
--

--
-- Indexes for table `animal`
--
ALTER TABLE `animal`
  ADD PRIMARY KEY (`id`),
  ADD KEY `keeper` (`keeper`);

--
-- Indexes for table `keeper`
--
ALTER TABLE `keeper`
  ADD PRIMARY KEY (`id`);

--
-- Indexes for table `visit`
--
ALTER TABLE `visit`
  ADD PRIMARY KEY (`id`);

--
-- AUTO_INCREMENT for dumped tables
--

--
-- AUTO_INCREMENT for table `keeper`
--
ALTER TABLE `keeper`
  MODIFY `id` int NOT NULL AUTO_INCREMENT, AUTO_INCREMENT=2;

--
-- Constraints for dumped tables
--

--
-- Constraints for table `animal`
--
ALTER TABLE `animal`
  ADD CONSTRAINT `animal_ibfk_1` FOREIGN KEY (`keeper`) REFERENCES `keeper` (`id`);

DELIMITER $$
--
-- Events
--
CREATE DEFINER=`backup`@`%` EVENT `tidy` ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01 00:00:00' ON COMPLETION NOT PRESERVE ENABLE DO DELETE FROM diary$$

DELIMITER ;
COMMIT;

/*!40101 SET CHARACTER_SET_CLIENT=@OLD_CHARACTER_SET_CLIENT */;
/*!40101 SET CHARACTER_SET_RESULTS=@OLD_CHARACTER_SET_RESULTS */;
/*!40101 SET COLLATION_CONNECTION=@OLD_COLLATION_CONNECTION */;
